"""What users touch: the Python API, the command, the exports and the gallery."""
