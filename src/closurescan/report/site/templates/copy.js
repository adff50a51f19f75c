"use strict";
for (const command of document.querySelectorAll("code.command")) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
  button.addEventListener("click", () => {
    // The Clipboard API is refused on plain http, where many such sites are.
    getSelection().selectAllChildren(command);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
  command.after(button);
}
