"""MLflow: runs, the model registry and its stages."""
