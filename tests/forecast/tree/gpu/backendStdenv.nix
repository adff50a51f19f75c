{ pkgs, stdenv, stdenvAdapters }:
let
  backendStdenv =
    let
      withVersion = version: pkgs."gcc${version}Stdenv" or null;
      hostStdenv = builtins.head (builtins.filter (each: each != null) (map withVersion [ "9" "11" ]));
    in
    assert hostStdenv != null;
    hostStdenv;
in
backendStdenv
