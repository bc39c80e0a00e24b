// Sending folders and archives with their paths, which Gradio's own upload drops. An entry is `{path, file}`.

import { api, multipart } from "./page.js";

const BATCH_FILES = 200;
const BATCH_BYTES = 8 * 2 ** 20;
const OVERLAP_BYTES = 2 ** 16;
const LONGEST_NAME = 200;

/** Parquet is left out, since it may hold the images too. */
export const isTable = ({ path }) => /^[^/]*\.([ct]sv|tab|txt|lst|list|(nd)?json|jsonl|manifest|xml|xls[xm]?|ods)$/i.test(path);

export function chosenEntries(input) {
  return [...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
}

export async function droppedEntries(transfer) {
  const roots = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  const entries = [];
  async function walk(node) {
    if (node.isFile) {
      entries.push({ path: node.fullPath.slice(1), file: await new Promise((...ends) => node.file(...ends)) });
      return;
    }
    const reader = node.createReader();
    for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
      await Promise.all(some.map(walk));
    }
  }
  await Promise.all(roots.map(walk));
  return entries;
}

/** A name for the data set, from the folders or files that were chosen. */
export function nameOf(entries) {
  const [first, ...others] = new Set(entries.map(({ path }) => path.split("/")[0]));
  const stem = first.replace(/(?<=.)\.(zip|t[gbx]z2?|tar(\.\w+)?)$/i, "").replace(/\p{Cc}/gu, " ").trim() || "Images";
  const more = others.length ? ` and ${others.length} more` : "";
  return [...stem].slice(0, LONGEST_NAME - more.length).join("") + more;
}

/** Send what has not arrived yet. `onProgress` gets the bytes of these that have arrived, and their total. */
export async function send(id, entries, onProgress, signal) {
  const sizes = Object.fromEntries(entries.map(({ path, file }) => [path, file.size]));
  await api("POST", `/uploads/${id}/announce`, { sizes, name: nameOf(entries) }, signal);
  const parts = new Map((await api("GET", `/uploads/${id}/files`)).map((part) => [part.path, part]));
  const received = ({ path, file }) => (parts.get(path)?.size === file.size ? parts.get(path).received : 0);
  const total = entries.reduce((sum, { file }) => sum + file.size, 0);
  let sent = 0;
  const advance = (bytes) => onProgress((sent += bytes), total);

  advance(0);
  let batch = [];
  let batchBytes = 0;
  async function flush() {
    const form = multipart({ paths: JSON.stringify(batch.map(({ path }) => path)) });
    for (const { file } of batch) form.append("files", file, "file");
    if (batch.length) await api("POST", `/uploads/${id}/files`, form, signal);
    advance(batchBytes);
    [batch, batchBytes] = [[], 0];
  }

  // A little of what arrived is sent again, so that the server notices other files under the same names.
  const firstReceived = entries.find(received);
  for (const entry of entries) {
    const { path, file } = entry;
    if (file.size > BATCH_BYTES) {
      const start = Math.max(0, received(entry) - OVERLAP_BYTES);
      advance(start);
      for (let offset = start; offset < file.size; offset += BATCH_BYTES) {
        const chunk = file.slice(offset, offset + BATCH_BYTES);
        await api("POST", `/uploads/${id}/chunks`, multipart({ path, size: file.size, offset, file: chunk }), signal);
        advance(chunk.size);
      }
    } else if (received(entry) === file.size && file.size && entry !== firstReceived) {
      advance(file.size);
    } else {
      batch.push(entry);
      batchBytes += file.size;
      if (batch.length === BATCH_FILES || batchBytes >= BATCH_BYTES) await flush();
    }
  }
  await flush();
}
