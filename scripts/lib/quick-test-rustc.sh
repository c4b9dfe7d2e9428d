#!/usr/bin/env bash
# Compiles the integration tests' own code unoptimised, which saves a minute. The library that they test stays as released.
# Cargo's profiles cannot tell a package's tests from its library.
for argument in "$@"; do
    [[ $argument != tests/*.rs && $argument != rust/tests/*.rs ]] || exec "$@" -Copt-level=0
done
exec "$@"
