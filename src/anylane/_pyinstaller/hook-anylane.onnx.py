"""What is imported by name, for `anylane.onnx`."""

hiddenimports = ["onnx", "google.protobuf.message", "anylane._accelerate.sessions"]
