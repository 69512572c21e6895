"""The element types, with the name that NumPy, LLVM, OpenCL C, GLSL and ONNX each give them."""

from typing import NamedTuple


class DType(NamedTuple):
    name: str  # NumPy's
    kind: str  # as in NumPy: "b" is bool, "u" unsigned, "i" signed and "f" floating point
    bits: int  # in a register. In memory, a bool takes a byte.
    llvm: str
    opencl: str
    glsl: str | None  # what a shader holds one element in, or None if OpenGL ES cannot
    onnx: str | None  # the member of `TensorProto.DataType`, or None if models of this type are refused

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def is_signed(self) -> bool:
        """Whether it is a signed integer."""
        return self.kind == "i"


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("bool", "b", 1, llvm="i1", opencl="uchar", glsl="int", onnx="BOOL"),
        DType("uint8", "u", 8, llvm="i8", opencl="uchar", glsl="int", onnx="UINT8"),
        DType("int8", "i", 8, llvm="i8", opencl="char", glsl="int", onnx="INT8"),
        DType("uint16", "u", 16, llvm="i16", opencl="ushort", glsl="int", onnx="UINT16"),
        DType("int16", "i", 16, llvm="i16", opencl="short", glsl="int", onnx="INT16"),
        DType("uint32", "u", 32, llvm="i32", opencl="uint", glsl=None, onnx="UINT32"),
        DType("int32", "i", 32, llvm="i32", opencl="int", glsl="int", onnx="INT32"),
        DType("uint64", "u", 64, llvm="i64", opencl="ulong", glsl=None, onnx="UINT64"),
        DType("int64", "i", 64, llvm="i64", opencl="long", glsl="ivec2", onnx="INT64"),
        DType("float16", "f", 16, llvm="half", opencl="half", glsl=None, onnx="FLOAT16"),
        DType("float32", "f", 32, llvm="float", opencl="float", glsl="float", onnx="FLOAT"),
        DType("float64", "f", 64, llvm="double", opencl="double", glsl=None, onnx="DOUBLE"),
    )
}


def opencl_type(name: str) -> str:
    return DTYPES[name].opencl
