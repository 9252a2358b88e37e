"""Makes Triton's interpreter do what the compiled kernels do, where it would not."""

import numpy as np
import torch
import triton.language as tl
from fewbits.torch._adam_on_any_device import _fma
from triton.runtime import interpreter


def _fused(_, x, y, z):
    """The interpreter's own rounds twice."""
    return interpreter.TensorHandle(
        _fma(*(torch.from_numpy(each.data.copy()) for each in (x, y, z))).numpy(), tl.float32
    )


def _splat(_, block_type, scalar):
    """The interpreter's own gives a comparison's result the type of what was compared."""
    return interpreter.TensorHandle(np.full(block_type.shape, scalar.data[0]), block_type.scalar)


def _word(argument):
    """The interpreter would choose a type by the value."""
    if isinstance(argument, tuple):
        return tuple(map(_word, argument))
    return tl.tensor(interpreter.TensorHandle(np.array([argument], np.int64), tl.int64), tl.int64)


def mend():
    patch_tensor, patch_language = interpreter._patch_lang_tensor, interpreter._patch_lang

    def patch_with_index(tensor, scope):
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())  # NumPy 2.5 has no int(array).

    def patch_for_triton_alone(function):
        """A launch has patched the language for our functions. Doing so at each call would take most of the time."""
        if function.__module__.startswith("triton"):
            patch_language(function)

    def call(self, *arguments, **keywords):
        patch_for_triton_alone(self.fn)
        return self.rewrite()(*arguments, **keywords)

    interpreter.InterpreterBuilder.create_fma = _fused
    interpreter.InterpreterBuilder.create_splat = _splat
    interpreter._implicit_cvt = _word
    interpreter._patch_lang_tensor = patch_with_index
    interpreter.InterpretedFunction.__call__ = call
    # It checks for overflow in assertions that are switched off, and then refuses large unsigned constants.
    object.__setattr__(interpreter.interpreter_builder.options, "sanitize_overflow", False)
