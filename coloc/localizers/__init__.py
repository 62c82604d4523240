"""Each method from images to boxes. The pipeline, the command and the API all call these."""
