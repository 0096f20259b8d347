// Copying, enlarging and highlighting.

const ORIGINAL_IMAGE_NOTE = "The image as it was sent.";

async function copyToClipboard(text, status, onFailure) {
  try {
    await navigator.clipboard.writeText(text);
    status.textContent = "Copied.";
  } catch {
    onFailure();
  }
}

const getMethodsText = () =>
  [...document.querySelectorAll("#methods-text, .references li")].map((part) => part.textContent).join("\n\n");

getElement("copy").addEventListener("click", () =>
  copyToClipboard(getMethodsText(), getElement("copied"), () => {
    getSelection().selectAllChildren(getElement("methods-text"));
    getElement("copied").textContent = "The browser keeps its clipboard closed. The text is selected for you to copy.";
  }),
);

/** A button that copies the URL returned by `getUrl`. */
function createCopyLinkButton(getUrl) {
  const [button, status] = [createElement("button", "Copy link"), createElement("span.note")];
  button.addEventListener("click", () => {
    const url = getUrl();
    copyToClipboard(url, status, () => (status.textContent = url));
  });
  status.role = "status";
  return createElement("span.link", button, " ", status);
}

/** Show the original image. If the page has only a thumbnail, try to load the original from the run directory. */
function showEnlargedImage(thumbnailButton, dialog) {
  const [image, status] = [dialog.querySelector("img"), dialog.querySelector(".note")];
  const [file, thumbnailUrl] = [
    `observations/${thumbnailButton.dataset.file}`,
    thumbnailButton.querySelector("img").src,
  ];
  const showImage = (source, caption) => ([image.src, status.textContent] = [source, caption]);
  // The image is not scaled, so centre it on a narrow screen.
  image.onload = () => (image.parentElement.scrollLeft = (image.width - image.parentElement.clientWidth) / 2);
  const exact = "exact" in thumbnailButton.dataset;
  showImage(
    thumbnailUrl,
    exact ? ORIGINAL_IMAGE_NOTE : `A smaller copy. The run's folder has the image as it was sent: ${file}`,
  );
  dialog.showModal();
  if (exact) return;
  const original = Object.assign(new Image(), { src: file });
  original.onload = () => image.src === thumbnailUrl && showImage(original.src, ORIGINAL_IMAGE_NOTE);
}

addEventListener("click", ({ target }) => {
  const [thumbnailButton, dialog] = [target.closest(".zoom"), getElement("enlarged")];
  if (target === dialog) dialog.close();
  if (thumbnailButton) showEnlargedImage(thumbnailButton, dialog);
});

/** The words and "quoted phrases" of a search. */
const parseSearchTerms = (search) =>
  [...search.toLowerCase().matchAll(/"([^"]+)"|[^\s"]+/g)].map((match) => match[1] ?? match[0]);

/** Mark `terms` in the text of `container`, and open each <details> that contains one. */
function highlightTerms(container, terms) {
  if (!terms.length) return container;
  const pattern = new RegExp(
    `(${terms.map((term) => term.replace(/[^\p{L}\p{N}\s]/gu, (character) => `\\u{${character.codePointAt().toString(16)}}`)).join("|")})`,
    "iu",
  );
  const walker = document.createTreeWalker(container, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes.filter(({ data }) => pattern.test(data))) {
    node.parentElement.closest(".transcript details, .call details")?.setAttribute("open", "");
    node.replaceWith(
      ...node.data.split(pattern).map((piece, position) => (position % 2 ? createElement("mark", piece) : piece)),
    );
  }
  return container;
}
