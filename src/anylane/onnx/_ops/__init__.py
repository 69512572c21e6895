"""Handlers that translate ONNX's operators into anylane's, in one module for each family.

A handler's positional parameters after `ctx` are the node's inputs. Its keyword-only parameters are the attributes that
it supports, with ONNX's names and defaults. A model that has any other attribute is refused when it loads.
`_nodes.py` has the rest of the convention.
"""
