// A click, a tap or Enter shows a figure at its full size, where a small screen can scroll over it.
const enlarged = document.createElement("dialog");
enlarged.className = "enlarged";
enlarged.addEventListener("click", () => enlarged.close());
// Sphinx takes Escape for its search highlights, and cancels what the key would do.
enlarged.addEventListener("keydown", (event) => event.key === "Escape" && enlarged.close());
document.body.append(enlarged);

for (const figure of document.querySelector("article")?.querySelectorAll("img") ?? []) {
  const enlarge = (/** @type {Event} */ event) => {
    event.preventDefault();
    enlarged.replaceChildren(Object.assign(new Image(), { src: figure.src, alt: figure.alt }));
    enlarged.showModal();
  };
  figure.tabIndex = 0;
  figure.addEventListener("click", enlarge);
  figure.addEventListener("keydown", (event) => event.key === "Enter" && enlarge(event));
}
