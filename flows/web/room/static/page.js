// What every page uses: calls to the server, and elements whose text is never read as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Show a text in an element, or hide the element if there is none. */
export function say(target, text) {
  target.textContent = text ?? "";
  target.hidden = !text;
}

/** Fetch an address. A failure has the server's message and `status`, which is 0 for no answer. */
export async function request(address, options = {}) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw Object.assign(new Error("The server cannot be reached."), { status: 0 });
  }
  if (response.ok) return response;
  const { error, details } = await response.json().catch(() => ({}));
  const message = error ?? `The server answered with error ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status, details });
}

export async function post(address, values = {}, options = {}) {
  const sent = { method: "POST", headers: { "Content-Type": "application/json" } };
  const signal = AbortSignal.timeout(60_000);
  return (await request(address, { ...sent, body: JSON.stringify(values), signal, ...options })).json();
}

/** Whether the same call may work later, as when the server is restarting. */
export const mayPass = (error) => !error.status || error.status >= 500;

/** Act on Alt and a letter or digit. `actions` has the letters in capitals. */
export function onAltKeys(actions) {
  addEventListener("keydown", (event) => {
    // On a Mac, Alt makes the key another character, so there its place is used.
    const key = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code?.replace(/^(Key|Digit)/, "");
    const isPlain = event.altKey && !event.ctrlKey && !event.metaKey && !event.repeat;
    if (!isPlain || !actions[key] || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    // A Mac's Alt+I and Alt+U start an accent, which preventDefault cannot stop. With no field in
    // focus it has nowhere to go. The keys that the pages name start none.
    if (event.key === "Dead") {
      const field = document.activeElement;
      field.blur();
      setTimeout(() => document.querySelector("dialog[open]") || field.focus(), 50);
    }
    actions[key]();
  });
}
