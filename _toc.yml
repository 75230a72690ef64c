format: jb-book
root: book/welcome
parts:
  - caption: Before you start
    chapters:
      - file: book/notation
      - file: book/background
      - file: book/running
  - caption: The kernel
    chapters:
      - file: notebooks/01-definition
      - file: notebooks/02-relu-recursion
      - file: notebooks/03-kernel-regression
      - file: notebooks/04-concentration
      - file: notebooks/05-training-dynamics
  - caption: Its spectrum
    chapters:
      - file: notebooks/06-spectral-bias
      - file: notebooks/07-quadratic-scaling
      - file: notebooks/08-critical-initialization
  - caption: Where it loses
    chapters:
      - file: notebooks/09-sawtooth
      - file: notebooks/10-sparse-parity
      - file: notebooks/11-kernels-to-features
      - file: notebooks/12-nonlinear-features
  - caption: In practice
    chapters:
      - file: notebooks/13-real-data
      - file: notebooks/14-scaling-up
      - file: notebooks/15-architectures
      - file: notebooks/16-your-data
      - file: notebooks/17-classification
      - file: notebooks/18-fourier-features
      - file: notebooks/19-modern-architectures
      - file: notebooks/20-your-model
  - caption: The theorems
    chapters:
      - file: notebooks/21-convergence
      - file: notebooks/22-generalization
  - caption: Beyond the kernel
    chapters:
      - file: notebooks/23-maximal-update
      - file: notebooks/24-coding-schemes
  - caption: Reference
    chapters:
      - file: book/pitfalls
      - file: book/claims
      - file: book/reference
      - file: book/neural-tangents
      - file: book/teaching
      - file: book/glossary
      - file: book/subject-index
      - file: book/bibliography
