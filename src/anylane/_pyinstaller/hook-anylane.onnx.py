"""What `_messages.py` imports by name."""

hiddenimports = ["onnx", "google.protobuf.message"]
