# Packages that share the folder `space`, and one that is called so.
{ system ? builtins.currentSystem }:
let
  toolkit = import ./toolkit.nix { inherit system; importChecks = false; };
  checking = name: imports: toolkit.pythonPackage "${name}-1" { modules = { }; inherit imports; };
in
{
  python3Packages = rec {
    space = checking "space" [ "spacesearch" ];
    space-core = checking "space-core" [ "space.cloud" ];
    blobs = checking "blobs" [ "space.cloud.blob" ];
    an-alias = blobs;
    queues = checking "queues" [ "space.cloud.queue.v1" ];
    pyconf = checking "pyconf" [ "conf" ];
    conf-loader = toolkit.pythonPackage "conf-loader-1" {
      modules = { };
      imports = [ "conf" "conf.extra" "loader" ];
      dependencies = [ pyconf ];
    };
    space-tables = checking "space-tables" [ ];
    one-fork = checking "one-fork" [ "forked" ];
    another-fork = checking "another-fork" [ "forked" ];
    unchecked = checking "unchecked" [ ];
  };
}
