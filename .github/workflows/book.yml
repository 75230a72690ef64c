name: Book

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: book-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements.txt
      - name: Check that every pin has wheels
        run: .ci/check-wheels
      - name: Test and build
        run: .ci/run
        env:
          NTK_BOOK_CHROMIUM: google-chrome
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  publish:
    if: github.ref == 'refs/heads/main'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: github-pages
      # Colab opens only files of a repository, and those in notebooks/ do not install the library.
      - name: Replace the branch that Colab opens
        run: |
          mkdir site
          tar -xf artifact.tar -C site
          cd site/_sources/notebooks
          git init --quiet
          git add -- *.ipynb
          git -c user.name="$GITHUB_ACTOR" -c user.email= commit --quiet -m "Notebooks of $GITHUB_SHA"
          gh auth setup-git
          git push --force "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" HEAD:refs/heads/colab-notebooks
        env:
          GH_TOKEN: ${{ github.token }}
      - id: pages
        uses: actions/deploy-pages@v5
