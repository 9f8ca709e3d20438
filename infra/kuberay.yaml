# A Ray cluster of GPU pods, and the Prefect worker that runs flows on it. It needs the KubeRay operator, the two
# images in a registry that the cluster can pull from, and the team's addresses and keys in a Secret:
#   kubectl create secret generic dure --from-env-file=cluster.env
#   kubectl apply -f infra/kuberay.yaml
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: dure
spec:
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      spec:
        containers:
          - name: ray-head
            image: dure:cpu
            envFrom: [{secretRef: {name: dure}}]
            env: [{name: RAY_AUTH_MODE, value: token}]
            resources:
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 4
      minReplicas: 4
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: dure:cuda
              envFrom: [{secretRef: {name: dure}}]
              env: [{name: RAY_AUTH_MODE, value: token}]
              resources:
                limits: {cpu: "8", memory: 48Gi, nvidia.com/gpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dure-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app: dure-worker}
  template:
    metadata:
      labels: {app: dure-worker}
    spec:
      containers:
        - name: worker
          image: dure:cpu
          command: [sh, /dure/infra/service, worker, --join]
          envFrom: [{secretRef: {name: dure}}]
          env:
            - {name: RAY_AUTH_MODE, value: token}
            - {name: RAY_ADDRESS, value: "dure-head-svc:6379"}
          resources:
            limits: {cpu: "4", memory: 16Gi}
