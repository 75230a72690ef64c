"""The threads that a chapter or a test gets, when two run at a time."""

# Not OMP_NUM_THREADS, which would take the library's own kernel threads away too.
ONE_BLAS_THREAD = dict.fromkeys(
    ["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
