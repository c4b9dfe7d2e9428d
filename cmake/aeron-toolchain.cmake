# Aeron's static libraries end up inside a shared one.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
