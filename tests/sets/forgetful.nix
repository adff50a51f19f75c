# Packages that lack a module, beside those that have it.
toolkit:
let
  pure = name: module: code: more:
    toolkit.pythonPackage "${name}-1" ({ modules."${module}/__init__.py" = code; } // more);
in
rec {
  pyconf = pure "pyconf" "conf" "" { };
  imaging = pure "imaging" "PIC" "" { imports = [ "PIC.Image" ]; };
  soup4 = pure "soup4" "bs" "" { };
  runner = pure "runner" "runner" "" { dependencies = [ imaging ]; };
  aborts = abort "this attribute aborts evaluation";

  lacks = pure "lacks" "lacks" "import conf" { };
  lacksChecked = pure "lacks-checked" "lacks" "import PIC" { };
  lacksInstalled = pure "lacks-installed" "lacks" "import bs" { };
  lacksUnknown = pure "lacks-unknown" "lacks" "import nowhere" { };
  tested = pure "tested" "tested" "import PIC" { attrs.nativeInstallCheckInputs = [ runner ]; };
  onTested = pure "on-tested" "on_tested" "import tested" { dependencies = [ tested ]; };

  cached = pure "cached" "far_away" "" { };
  lacksCached = pure "lacks-cached" "lacks" "import far_away" { };

  raises = pure "raises" "raises" "int('bad')" { };
  onRaises = pure "on-raises" "on_raises" "import raises" { dependencies = [ raises ]; };
  alsoOnRaises = pure "also" "also" "import on_raises" { dependencies = [ onRaises ]; };
}
