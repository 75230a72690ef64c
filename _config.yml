title: The Neural Tangent Kernel
author: the book's contributors
copyright: "2026"
only_build_toc_files: true
# Without these, files inside .venv are published.
exclude_patterns: [".*", "**/.*", _build]
execute:
  execute_notebooks: "off"  # run.py executes them, with papermill
bibtex_bibfiles: [book/references.bib]
html:
  favicon: book/_static/mark.svg
latex:
  use_jupyterbook_latex: false  # it would number the figures a second time
parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]
sphinx:
  extra_extensions: [sphinx-mathjax-offline, sphinx.ext.autodoc, sphinx.ext.napoleon]
  local_extensions:
    tools.extension: .
  recursive_update: true
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none  # the docstrings give types and shapes
    bibtex_default_style: plain
    bibtex_reference_style: author_year
    html_css_files: [book.css]
    html_js_files: [cuts.js, page.js]
    html_static_path: [book/_static]
    html_theme_options:
      # With the theme's default, search appears twice and the phone menu does not open.
      navbar_persistent: []
    language: en
    myst_dmath_double_inline: true
    myst_heading_anchors: 3
    napoleon_use_ivar: true
    napoleon_use_rtype: false
    numfig: false
