# Copy this to .github/workflows, and set the variable CLOSURESCAN to closurescan's OWNER/NAME.
name: closurescan
on: pull_request
permissions:
  contents: read
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          path: packages
          fetch-depth: 2 # the merge commit and its parents
          submodules: recursive
          persist-credentials: false
      - uses: actions/checkout@v7
        with:
          repository: ${{ vars.CLOSURESCAN }}
          path: closurescan
      - uses: cachix/install-nix-action@v31
      - uses: ./closurescan
        with:
          checkout: packages
          arguments: --set python3Packages
