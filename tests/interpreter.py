"""Turns on Triton's interpreter, which runs the GPU kernels on NumPy arrays. Call it before Triton is imported."""

import os
from dataclasses import replace

import numpy as np


def turn_on():
    os.environ["TRITON_INTERPRET"] = "1"
    from triton.runtime import interpreter

    patch_tensor, reduce = interpreter._patch_lang_tensor, interpreter.ReduceOps.generic_reduce

    def patch_index_too(tensor, scope):
        """Triton 3.6 calls int() on an array of one element, which NumPy 2.4 refuses."""
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    def reduce_products_quickly(self, inputs):
        """It would otherwise interpret each multiplication on its own."""
        if self.combine_fn.fn.__name__ != "times":
            return reduce(self, inputs)
        return self.to_tensor(np.prod(inputs[0].handle.data, axis=self.axis), inputs[0].dtype)

    def patch_once(function):
        """It would otherwise patch the whole language anew for each call, which takes most of a small kernel's time."""
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch_language(function)
        return interpreter._LangPatchScope()  # with nothing to restore

    def dot_as_tensor_cores_do(self, a, b, *others):
        """They drop the last 13 bits of each float32."""
        if a.data.dtype == np.float32:
            a, b = (interpreter.TensorHandle((x.data.view("u4") & 0xFFFFE000).view("f"), x.dtype) for x in (a, b))
        return dot(self, a, b, *others)

    dot, interpreter.InterpreterBuilder.create_dot = interpreter.InterpreterBuilder.create_dot, dot_as_tensor_cores_do
    patch_language, patched = interpreter._patch_lang, set()
    interpreter._patch_lang = patch_once
    interpreter._patch_lang_tensor = patch_index_too
    interpreter.ReduceOps.generic_reduce = reduce_products_quickly
    # It works out whether each integer operation overflows, and then looks at the answer only in debug mode.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=builder.options.debug)
