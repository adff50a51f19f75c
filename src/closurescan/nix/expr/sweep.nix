# Describes each named attribute of a set. The results leave as traces, so that they survive an
# error which tryEval cannot catch; the last start without a result then names the culprit.
{ describe, names }:
set:
let
  inherit (builtins) foldl' seq toJSON trace tryEval;
  attempt = name:
    let outcome = tryEval (let json = toJSON (describe set.${name}); in seq json json);
    in if !(set ? ${name}) then toJSON { type = "absent"; }
    else if outcome.success then outcome.value
    else toJSON { type = "thrown"; isDefined = (tryEval (set.${name}.type or null)).success; };
  step = number: name:
    trace "closurescan-start ${toString number}"
      (trace "closurescan-done ${toString number} ${attempt name}" (number + 1));
in
foldl' step 0 names
