// Talking to the server. Addresses are relative, so that the page works under any prefix.
import { state, update } from "./state.js";
import { introduction } from "./tab.js";
import { plain } from "./words.js";

const BUSY_TRIES = 5;
// What a proxy says when the server behind it is down or slow.
const NO_ANSWER = [502, 504];

export class RequestFailed extends Error {
  /** `status` is 0 if no answer came, in which case the server may still have acted. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const noAnswer = () => new RequestFailed("The server did not answer.", 0);

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (text) => sessionStorage.setItem("token", text),
  clear: () => sessionStorage.removeItem("token"),
};

/** `body` is a FormData or goes as JSON. `read` takes the answer out of the response. */
export async function call(method, path, request = {}) {
  const { query = {}, body, read = (response) => response.json(), signal, action } = request;
  const offered = token.get();
  const headers = introduction(action);
  // A header holds bytes, and the server compares them with the token's UTF-8.
  if (offered) {
    headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(offered))}`;
  }
  const json = body && !(body instanceof FormData);
  if (json) headers["Content-Type"] = "application/json";
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const address = `v1/${path}?${new URLSearchParams(given)}`;
  const options = { method, headers, signal, body: json ? JSON.stringify(body) : body };

  let response;
  try {
    response = await fetch(address, options);
    for (let tries = 1; response.status === 429 && tries < BUSY_TRIES; tries++) {
      await pause(1000);
      response = await fetch(address, options);
    }
    if (response.ok) return await read(response);
  } catch {
    throw noAnswer();
  }
  if (NO_ANSWER.includes(response.status)) throw noAnswer();
  if (response.status === 401 && offered === token.get()) {
    signOut(offered && "The server did not accept that token.");
  }
  const refusal = await response.json().catch(() => ({}));
  const message = plain(refusal.detail ?? `Error ${response.status}.`);
  const aboutModel = `${state.model?.name}: `;
  const cause = message.startsWith(aboutModel) ? message.slice(aboutModel.length) : message;
  throw new RequestFailed(cause, response.status);
}

export function signOut(connectionProblem = null) {
  token.clear();
  update({ connection: "signed-out", connectionProblem, dialog: null, notice: null });
}

/** A multipart body from [{file, path}] and other fields. */
export function form(files, fields = {}) {
  const data = new FormData();
  for (const { file, path } of files) data.append("files", file, path ?? file.name);
  for (const [name, value] of Object.entries(fields)) {
    for (const one of [value ?? []].flat()) {
      data.append(name, typeof one === "string" ? one : JSON.stringify(one));
    }
  }
  return data;
}

/** The body for one example, which is a file or a text. */
export const bodyOf = ({ file, text }, fields = {}) =>
  file ? form([{ file }], fields) : { texts: [text], ...fields };

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Under the name that the server gives it. */
export function download(path, query = {}) {
  const read = async (response) => {
    const [, name] = response.headers.get("Content-Disposition").split("UTF-8''");
    save(await response.blob(), decodeURIComponent(name));
  };
  return call("GET", path, { query, read });
}
