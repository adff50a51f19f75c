# Wrappers in the forms that nixpkgs writes.
toolkit: {
  shell = target: variable: folder:
    builtins.replaceStrings [ "@V" "@DIR" "@TARGET" "@BASH" ] [ variable folder target "${toolkit.bash}" ]
      (builtins.readFile ./prefix-wrapper.txt);

  binary = target: option: values:
    let inherit (builtins) concatStringsSep head length elemAt;
    in toolkit.elf [ ] ''
      int setenv(const char *, const char *, int), execv(const char *, char **);
      const char *DOCSTRING = "\n\n# generated using the following command:\n\n\n"
        "makeCWrapper '${target}' \\\n    ${option} '${concatStringsSep "' '" values}'\n\n\n# (Use it)\n";
      int main(int argc, char **argv) {
        setenv("${head values}", "${elemAt values (length values - 1)}", 1);
        argv[0] = "${target}";
        return execv(argv[0], argv);
      }
    '' { };
}
