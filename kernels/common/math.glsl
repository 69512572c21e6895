// Activations, by the series of cpu_variants/simd/math.py: GLSL's own exp and log are too coarse.

float do_minimum(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : min(a, b); }
float do_maximum(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : max(a, b); }

// exp(x) is (1 + the result) * power, for x from -87 to 87.
float exp_parts(float x, out float power)
{
    float n = roundEven(x * 1.4426950408889634), r = rounded(x - n * 0.693359375) + n * 2.121944400546906e-4;
    power = intBitsToFloat((int(n) + 127) << 23);
    r = rounded(r);
    return rounded((((((r / 5040.0 + 1.0 / 720.0) * r + 1.0 / 120.0) * r + 1.0 / 24.0) * r + 1.0 / 6.0) * r + 0.5) * (r * r) + r);
}

float exp_of_negative(float x)
{
    float power, rest = exp_parts(max(x, -87.0), power);
    return is_nan(x) ? x : x < -87.0 ? 0.0 : rest * power + power;
}

float expm1_of_negative(float x)
{
    float power, rest = exp_parts(max(x, -20.0), power);
    return is_nan(x) ? x : rounded(rest * power) + rounded(power - 1.0);
}

// For u from -0.3 to 1.
float log_one_plus(float u)
{
    float s = u / (u + 2.0), q = s * s;
    return (((((q * (2.0 / 13.0) + 2.0 / 11.0) * q + 2.0 / 9.0) * q + 2.0 / 7.0) * q + 2.0 / 5.0) * q + 2.0 / 3.0) * q * s + (s + s);
}

// For a normal number above 0.
float logarithm_of(float x)
{
    int exponent = (floatBitsToInt(x) - 0x3F3504F3) >> 23;
    float rest = log_one_plus(rounded(intBitsToFloat(floatBitsToInt(x) - (exponent << 23)) - 1.0));
    return is_finite(x) ? float(exponent) * 0.693359375 + rounded(rest - float(exponent) * 2.121944400546906e-4) : x;
}

float do_sigmoid(float x)
{
    float e = exp_of_negative(-abs(x));
    return (x < 0.0 ? e : 1.0) / (e + 1.0);
}

float do_tanh(float x)
{
    float t = expm1_of_negative(abs(x) * -2.0);
    return intBitsToFloat(floatBitsToInt(abs(t / (t + 2.0))) | (floatBitsToInt(x) & int(0x80000000u)));
}

// The normal distribution beyond t, from 0 to 10.
float normal_tail(float t)
{
    float y = (((((t * 2.3861608e-05 - 0.0006893411) * t + 0.007823503) * t - 0.05302766) * t - 0.4590415) * t - 1.1511219) * t - 1.0;
    float whole = roundEven(y), r = y - whole;
    return ldexp(((((r * 0.0013264746 + 0.00967152) * r + 0.05550734) * r + 0.24022242) * r + 0.693147) * r + 1.0, int(whole));
}

float bounded(float x, float low, float high) { return is_nan(x) ? x : min(max(x, low), high); }
float do_swish(float x) { return x * rounded(do_sigmoid(x)); }
float do_hard_swish(float x) { return x * rounded(bounded(x * (1.0 / 6.0) + 0.5, 0.0, 1.0)); }
float do_leaky_relu(float x, float slope) { return x < 0.0 ? x * slope : x; }
float do_elu(float x, float alpha) { return x < 0.0 ? expm1_of_negative(x) * alpha : x; }
float do_softplus(float x) { return do_maximum(x, 0.0) + log_one_plus(exp_of_negative(-abs(x))); }
float do_gelu(float x) { return do_maximum(x, 0.0) - min(abs(x), 10.0) * normal_tail(min(abs(x), 10.0)); }
float do_gelu_tanh(float x) { return x * rounded(do_sigmoid((x * x * 0.07135481627 + 1.59576912161) * x)); }
