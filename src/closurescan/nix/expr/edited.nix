# Evaluates a file as though some of the files that it imports had other contents.
#
# `copies` maps a file to the one that is read in its place. The tree itself is neither copied nor
# touched: every file gets an `import` of ours, and a flake's outputs are called anew.
{ entry, copies, tracesFiles }:
let
  inherit (builtins) mapAttrs trace;
  scope = {
    import = load;
    builtins = builtins // { import = load; getFlake = reference: reload (builtins.getFlake reference); };
  };
  load = target:
    let
      name = builtins.unsafeDiscardStringContext (toString target);
      value = scopedImport scope (copies.${name} or copies."${name}/default.nix" or target);
    in
    if tracesFiles then trace "closurescan-file ${name}" value else value;
  reload = flake:
    let
      inputs = mapAttrs (_: reload) flake.inputs;
      outputs = (load "${flake.outPath}/flake.nix").outputs (inputs // { inherit self; });
      self = outputs // flake.sourceInfo // {
        inherit inputs outputs;
        inherit (flake) outPath sourceInfo;
        _type = "flake";
      };
    in
    # Since Nix 2.35 a source reaches the store, where we read it, only if a file there refers to it.
    builtins.seq (builtins.toFile "source" "${flake.outPath}") (if flake ? inputs then self else flake);
in
scopedImport scope entry
