"""Puts anylane's adapters in place of `cv2` and `onnxruntime`. NumPy is imported only when a program asks for one."""
