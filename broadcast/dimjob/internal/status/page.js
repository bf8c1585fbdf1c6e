// @ts-check
// Keeps the page live. The server renders and escapes everything, so this only swaps in its latest answer.

/** @type {number} */
const intervalMs = 2000;

/** @returns {Promise<Document>} */
async function fetchPage() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(3 * intervalMs) });
  if (!reply.ok) {
    throw new Error(reply.statusText);
  }
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

/** @returns {Promise<void>} */
async function refresh() {
  const page = await fetchPage().catch(() => null);
  const fresh = page?.querySelector("main");
  document.getElementById("lost")?.toggleAttribute("hidden", Boolean(fresh));
  document.title = page && fresh ? page.title : "The job does not answer. · dimflow";
  // Replacing the text would undo a selection that someone is about to copy.
  if (fresh && !getSelection()?.toString()) {
    document.querySelector("main")?.replaceWith(fresh);
  }
  setTimeout(refresh, intervalMs);
}

setTimeout(refresh, intervalMs);
