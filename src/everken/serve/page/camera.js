// One camera, shared by teaching and trying. Its status is "off", "starting" or "on".
import { h } from "./dom.js";
import { onUpdate, state, update } from "./state.js";
import { button, problem } from "./widgets.js";

const LONGEST_SIDE = 640;
const PROBLEMS = {
  NotAllowedError: "The camera was refused. Allow it in the browser's settings for this site.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera is in use by another program.",
};

const release = (stream) => {
  for (const track of stream?.getTracks() ?? []) track.stop();
};

export function stopCamera(why = null) {
  release(state.camera.stream);
  update({ camera: { status: "off", problem: why }, liveGuess: null });
}

export async function startCamera() {
  if (state.camera.status !== "off") return;
  if (!navigator.mediaDevices) {
    return stopCamera("Browsers allow a camera only on localhost or over HTTPS.");
  }
  const starting = { status: "starting" };
  update({ camera: starting });
  let stream;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    const video = Object.assign(document.createElement("video"), {
      srcObject: stream,
      muted: true,
      playsInline: true,
    });
    await video.play();
    if (state.camera !== starting) return release(stream);
    stream.getVideoTracks()[0].onended = () => stopCamera("The camera was disconnected.");
    update({ camera: { status: "on", stream, video } });
  } catch (error) {
    release(stream);
    if (state.camera === starting) stopCamera(PROBLEMS[error.name] ?? error.message);
  }
}

onUpdate(({ connection, camera }) => {
  if (connection === "signed-out" && camera.status !== "off") stopCamera();
});

/** What the camera sees now, as a file. Null if it has stopped, when it would give only black. */
export async function grabFrame({ stream, video }) {
  const [track] = stream.getVideoTracks();
  if (track.readyState !== "live" || track.muted || !video.videoWidth) {
    if (state.camera.stream === stream) stopCamera("The camera was disconnected.");
    return null;
  }
  const scale = Math.min(1, LONGEST_SIDE / Math.max(video.videoWidth, video.videoHeight));
  const canvas = new OffscreenCanvas(video.videoWidth * scale, video.videoHeight * scale);
  canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
  const jpeg = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 });
  return new File([jpeg], `camera-${Date.now()}.jpg`, { type: "image/jpeg" });
}

export const viewfinder = ({ stream }) =>
  h("video", {
    key: stream.id,
    srcObject: stream,
    muted: true,
    autoplay: true,
    playsinline: true,
    "aria-label": "Camera",
  });

/** One button throughout, so that it keeps the focus. Once the camera is on, it does `action`. */
export const cameraButton = ({ status }, words, action, props = {}) =>
  status === "on" ? button(words, action, props) : button("Start camera", startCamera);

/** It sits in the header, so that it is on screen wherever the page is scrolled to. */
export const cameraBar = ({ camera }) =>
  camera.status === "off"
    ? camera.problem &&
      h(
        "div",
        { class: "row", id: "camera-bar" },
        problem(camera.problem),
        button("×", () => stopCamera(), { "aria-label": "Dismiss", class: "plain" }),
      )
    : h(
        "div",
        { class: "row", id: "camera-bar" },
        h("p", {}, camera.status === "on" ? "The camera is on." : "Waiting for the camera…"),
        button("Stop camera", () => stopCamera()),
      );
