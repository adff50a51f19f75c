# Tells for each probe whether one attribute of a derivation evaluates.
#
# An input is evaluated only as far as its name, since what it depends on has pins of its own.
probes: root:
let
  inherit (builtins) deepSeq elemAt foldl' fromJSON isAttrs isList tryEval;
  at = foldl' (value: name: if isList value then elemAt value (fromJSON name) else value.${name} or null) root;
  surface = propagator: value:
    if isList value then map (surface propagator) value
    else if !isAttrs value then value
    else if value.name or "" != propagator then value.name or null
    else surface null [ (value.propagatedBuildInputs or [ ]) (value.propagatedNativeBuildInputs or [ ]) ];
  evaluates = { place, attribute, propagator }:
    let
      given = (at place).drvAttrs or { };
      value =
        if attribute == null then (at place).drvPath
        else if attribute == "stdenv" then given.stdenv.drvPath or null
        else surface propagator (given.${attribute} or given.env.${attribute} or null);
    in
    (tryEval (deepSeq value true)).success;
in
map evaluates probes
