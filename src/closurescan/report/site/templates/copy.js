"use strict";
for (const source of document.querySelectorAll("code.command, .fix, pre.patch")) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
  // A selection loses its last line break, without which a patch does not apply.
  function copyExactly(event) {
    event.clipboardData.setData("text/plain", source.textContent);
    event.preventDefault();
  }
  button.addEventListener("click", () => {
    // The Clipboard API is refused on plain http, where many such sites are.
    getSelection().selectAllChildren(source);
    addEventListener("copy", copyExactly);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    removeEventListener("copy", copyExactly);
  });
  source.after(button);
}
