// Requests. Every failure becomes a sentence.

const PATIENCE_SECONDS = 8;

export class Failure extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

// The token is kept for this tab alone, and never in the address.
export const token = () => sessionStorage.getItem("token") ?? "";
export const setToken = (text) => sessionStorage.setItem("token", text);
export const route = (name, ending = "") => `models/${encodeURIComponent(name)}${ending}`;

/** Once `signal` is aborted it throws, so that no late answer is ever shown. */
export async function ask(path, body, signal) {
  const authorisation = token() && { Authorization: `Bearer ${token().replace(/[^ -~]/g, "?")}` };
  const request = {
    headers: { "Content-Type": "application/json", ...authorisation },
    signal: AbortSignal.any([signal, AbortSignal.timeout(1000 * PATIENCE_SECONDS)]),
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  };
  let response;
  let text;
  try {
    response = await fetch(path, request);
    text = await response.text();
  } catch (error) {
    signal.throwIfAborted();
    const late = error.name === "TimeoutError";
    throw new Failure(
      late ? `The server did not answer in ${PATIENCE_SECONDS} seconds.` : "The server cannot be reached.",
    );
  }
  signal.throwIfAborted();
  if (response.ok) return JSON.parse(text);
  throw new Failure(refusal(response, text), response.status);
}

function refusal({ status, headers }, text) {
  if (status === 401) return token() ? "That token was not accepted." : "This server needs its token.";
  if (status === 413) return "That is more text than the server takes.";
  if (status >= 500 || !headers.get("Content-Type")?.includes("json"))
    return `The server failed, with status ${status}.`;
  const reason = JSON.parse(text)
    .detail.replace(/^(rows\[\d+\]|name): /, "")
    .replaceAll("`", "");
  return `The server refused this: ${reason}${/[.?]$/.test(reason) ? "" : "."}`;
}

/** A function that runs work with a signal, and aborts the work before it. */
export function latestOnly() {
  let controller = new AbortController();
  return (work) => {
    controller.abort();
    controller = new AbortController();
    return work(controller.signal);
  };
}
