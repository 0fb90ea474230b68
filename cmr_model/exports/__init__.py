"""A model as one ONNX file, and the check that a file is that model. No torch."""
