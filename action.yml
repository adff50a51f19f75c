name: closurescan review
description: Tell which imports a change to a Nix package set breaks. It needs Nix on the runner.
inputs:
  checkout:
    description: The folder that has the package set's git checkout.
    default: .
  revisions:
    description: What to compare. The default is a pull request's merge commit and its target.
    default: HEAD^1..HEAD
  arguments:
    description: More flags for `closurescan review`, quoted as in a shell.
    default: ""
outputs:
  comment:
    description: The file that has the review, in Markdown.
    value: ${{ steps.review.outputs.comment }}
  status:
    description: 0 if nothing is worse, 1 if something is, and 3 if something could not be checked.
    value: ${{ steps.review.outputs.status }}
runs:
  using: composite
  steps:
    - name: Allow the sandbox
      shell: bash
      # Ubuntu forbids the user namespaces that bubblewrap needs.
      run: |
        if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
        fi
    - name: Install closurescan
      shell: bash
      run: |
        nix --extra-experimental-features 'nix-command flakes' build \
          --out-link "$RUNNER_TEMP/closurescan" "path:$GITHUB_ACTION_PATH"
    - id: review
      name: Review
      shell: bash
      env:
        CLOSURESCAN: ${{ runner.temp }}/closurescan/bin/closurescan
        CHECKOUT: ${{ inputs.checkout }}
        REVISIONS: ${{ inputs.revisions }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/scripts/review-action"'
