# The value at an attribute path, found as the nix command would find it.
{ file ? null, flake ? null, path, args }:
let
  inherit (builtins) currentSystem filter foldl' functionArgs head intersectAttrs isFunction
    match toXML;

  # Only the XML form of a function tells whether it takes arguments beyond those it names.
  takesAny = function: match ".*ellipsis=\"1\".*" (toXML function) != null;
  takesSet = function: match ".*<attrspat.*" (toXML function) != null;
  call = value:
    if !(isFunction value && takesSet value) then value
    else value (if takesAny value then args else intersectAttrs (functionArgs value) args);

  outputs = [
    (flake.packages.${currentSystem} or { })
    (flake.legacyPackages.${currentSystem} or { })
    flake
  ];
  root =
    if flake == null then call (import file)
    else head (filter (set: path == [ ] || set ? ${head path}) outputs);
in
foldl' (value: name: (call value).${name}) root path
