"""Exchanging models and rows with other tools: libffm, xLearn and ONNX runtimes."""
