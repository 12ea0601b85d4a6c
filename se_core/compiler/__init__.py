"""A compiler from an ONNX graph for one hop to dependency-free C. It knows no model.

`program.py` runs the passes, which are best read in their order:

    lowering, operators/   ONNX nodes become formulas over numbered elements (graph.py)
    histories              what is quantised on every hop is remembered as integers
    fusion                 formulas are merged into kernels
    layout                 each kernel gets a vector axis, and its result a place in memory
    loops                  a kernel's vectors are rolled into loops
    writer                 the loops become C, with the help of bodies and constants

`streaming.py` and `firmware.py` wrap the result, as a shared library and as a folder of C.
"""
