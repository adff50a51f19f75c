# How an overlay could reach one package of a set: its arguments, and the ways into its scope.
{ scope, name, python }:
root:
let
  inherit (builtins) attrNames filter foldl' isAttrs;
  holder = foldl' (set: part: set.${part}) root scope;
  argumentsOf = value: if isAttrs (value.override or null) then value.override.__functionArgs or { } else { };
  idioms = {
    PYTHON_EXTENSIONS = python != null && root ? pythonPackagesExtensions;
    PACKAGE_OVERRIDES = python != null && argumentsOf (root.${python} or { }) ? packageOverrides;
    OVERRIDE_SCOPE = holder ? overrideScope;
    MERGE = true;
  };
in
{
  arguments = attrNames (argumentsOf holder.${name});
  idioms = filter (idiom: idioms.${idiom}) (attrNames idioms);
}
