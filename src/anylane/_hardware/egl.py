"""OpenGL ES 3.1 contexts with no window, through EGL."""

import contextlib
import ctypes
import functools
import importlib
import os
from collections.abc import Iterator
from typing import Any

MIN_BUFFERS = 8  # in one shader. The standard promises 4, and GPUs have 16 or more

_DEVICE, _SURFACELESS, _ES3 = 0x313F, 0x31DD, 0x40


class Unusable(Exception):
    """EGL cannot give a context, for the reason in the message."""


@functools.cache
def libraries() -> tuple[Any, Any]:
    """Returns the EGL and OpenGL ES modules.

    PyOpenGL reads its platform from the environment as it is first imported.
    """
    was_chosen = "PYOPENGL_PLATFORM" in os.environ
    os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
    try:
        egl, gl = (importlib.import_module(f"OpenGL.{name}") for name in ("EGL", "GLES3"))
        if not egl.eglGetDisplay:
            raise ImportError("eglGetDisplay is missing")
    except Exception as error:  # what it raises for a missing library differs from release to release
        raise Unusable(f"there is no EGL library ({type(error).__name__}: {str(error)[:100]})") from None
    finally:
        if not was_chosen:
            del os.environ["PYOPENGL_PLATFORM"]
    return egl, gl


def gl_error() -> Any:
    """Returns the class of PyOpenGL's exceptions."""
    return importlib.import_module("OpenGL.error").Error


def displays() -> Iterator[Any]:
    """Yields a display for each device, and then those that a driver may offer instead."""
    egl = libraries()[0]
    with contextlib.suppress(gl_error(), ImportError):
        from OpenGL.EGL.EXT.device_base import eglQueryDevicesEXT
        from OpenGL.EGL.EXT.platform_base import eglGetPlatformDisplayEXT

        devices, count = (egl.EGLDeviceEXT * 16)(), egl.EGLint()
        if eglQueryDevicesEXT:
            eglQueryDevicesEXT(len(devices), devices, ctypes.pointer(count))
        for platform, native in (*((_DEVICE, each) for each in devices[: count.value]), (_SURFACELESS, None)):
            with contextlib.suppress(gl_error()):
                yield eglGetPlatformDisplayEXT(platform, native, None)
        if count.value:
            return  # the default display may connect to a window system
    with contextlib.suppress(gl_error()):
        yield egl.eglGetDisplay(egl.EGL_DEFAULT_DISPLAY)


class Context:
    """A context that is current on the thread that makes it, until a `with` block closes it."""

    def __init__(self, display: Any) -> None:
        self._egl, self.gl = egl, gl = libraries()
        self._display = display

        def listed(*numbers: int) -> Any:
            return (egl.EGLint * (len(numbers) + 1))(*numbers, egl.EGL_NONE)

        try:
            if not display or not egl.eglInitialize(display, None, None):
                raise Unusable("EGL has no display")
            egl.eglBindAPI(egl.EGL_OPENGL_ES_API)
            config, count = egl.EGLConfig(), egl.EGLint()
            wanted = listed(egl.EGL_RENDERABLE_TYPE, _ES3, egl.EGL_SURFACE_TYPE, 0)
            egl.eglChooseConfig(display, wanted, ctypes.pointer(config), 1, ctypes.pointer(count))
            if not count.value:
                raise Unusable("a display has no OpenGL ES 3")
            version = listed(egl.EGL_CONTEXT_MAJOR_VERSION, 3, egl.EGL_CONTEXT_MINOR_VERSION, 1)
            self._handle = egl.eglCreateContext(display, config, egl.EGL_NO_CONTEXT, version)
            if not self._handle or not egl.eglMakeCurrent(
                display, egl.EGL_NO_SURFACE, egl.EGL_NO_SURFACE, self._handle
            ):
                raise Unusable("a display has no OpenGL ES 3.1")
            if (buffers := self.limit(gl.GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS)) < MIN_BUFFERS:
                raise Unusable(f"{self.names()[0]} allows a shader {buffers} buffers, not {MIN_BUFFERS}")
        except gl_error() as error:
            raise Unusable(f"a display gave no OpenGL ES 3.1 context ({' '.join(str(error).split())[:100]})") from None

    def limit(self, name: int) -> int:
        self.gl.glGetInteger64v(name, values := (ctypes.c_int64 * 4)())
        return int(values[0])

    def names(self) -> tuple[str, str, str]:
        """Returns the device's name, its vendor and its version."""
        gl = self.gl
        texts = (
            ctypes.cast(gl.glGetString(name), ctypes.c_char_p).value
            for name in (gl.GL_RENDERER, gl.GL_VENDOR, gl.GL_VERSION)
        )
        name, vendor, version = ((text or b"").decode(errors="replace") for text in texts)
        return name, vendor, version

    def __enter__(self) -> "Context":
        return self

    def __exit__(self, *_: object) -> None:
        egl = self._egl
        egl.eglMakeCurrent(self._display, egl.EGL_NO_SURFACE, egl.EGL_NO_SURFACE, egl.EGL_NO_CONTEXT)
        egl.eglDestroyContext(self._display, self._handle)
