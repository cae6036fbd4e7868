name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # In Debian 12, since the binary needs at least the glibc that it was built with.
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, image: "rust:1.100-bookworm" }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, image: "rust:1.100-bookworm" }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.100 --profile minimal --no-self-update
      # jemalloc aborts on larger pages than it was built for, and Arm kernels have up to 64 KiB.
      - if: matrix.target == 'aarch64-unknown-linux-gnu'
        run: echo JEMALLOC_SYS_WITH_LG_PAGE=16 >>"$GITHUB_ENV"
      - run: cargo +1.100 build --release --locked --package rowel
      - run: .ci/package target/release/rowel ${{ matrix.target }} dist
      - name: Check that the archive runs and matches the tag
        run: |
          tar -xzf dist/*.tar.gz -C "$RUNNER_TEMP" --strip-components 1
          test "$("$RUNNER_TEMP/bin/rowel" --version)" = "rowel ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
