// One axis of the window of a matrix product or convolution, as `ProductAxis` in cpu_variants/linalg/packed_product.py.

#define PRODUCT_AXIS(name) \
    long name##_length, long name##_outputs, long name##_size, long name##_stride, long name##_dilation, long name##_before
#define FIRST_TAP(name, output) ((int)(output) * (int)name##_stride - (int)name##_before)
