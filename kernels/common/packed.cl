// A driver spends time on each argument of each launch, which is most of what a small layer costs.
// So a kernel may take its pointers first, and then all its numbers as one argument, `Packed packed`.
// After BEGIN_TAKING, it declares those with TAKE, in the order in which the host gave them.

typedef struct {
    long numbers[64];  // as many as `PACKED_NUMBERS` in _runtimes/opencl/launch.py
} Packed;

#define BEGIN_TAKING int taken_ = 0;
#define TAKE(name) const long name = packed.numbers[taken_++];
#define TAKE_FLOAT(name) const float name = as_float((int)packed.numbers[taken_++]);
#define TAKE_DIVISOR(name) TAKE(name) TAKE(name##_magic) TAKE(name##_shift)
