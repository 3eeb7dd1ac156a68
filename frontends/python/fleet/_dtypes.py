"""The types of elements, which are their names."""

dtype = str
bfloat16, float16, float32 = "bfloat16", "float16", "float32"
bool, uint8, int32, int64 = "bool", "uint8", "int32", "int64"
# No tensor has these, but scripts compare types with them, and `finfo` and `iinfo` take them.
float64, int8, int16 = "float64", "int8", "int16"
