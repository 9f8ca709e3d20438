"""Operations: flows, validation, tracking and the command line."""
