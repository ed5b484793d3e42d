// The files that users attach. Each holds its question's serial, so no two have the same bytes.
import { inflateSync } from "node:zlib";
import { png, PNG_SIGNATURE } from "../support/png.mjs";

export const [TEXT, PNG, PDF] = ["text/plain", "image/png", "application/pdf"];
/** The server fits a wider image for the model. */
const MAX_SIDE = 8000;

/** One row of pixels. The mark is their colour, since that outlasts scaling. */
function stripe(serial, width) {
  const colour = Buffer.alloc(3);
  colour.writeUIntBE(serial, 0, 3);
  return png(width, 1, Buffer.alloc(1 + 3 * width).fill(colour, 1));
}

/** A PNG's width, and the colour of its first pixel, which no filter changes. */
function readPng(data) {
  const [bytes, parts] = [Buffer.from(data, "base64"), []];
  for (let at = PNG_SIGNATURE.length; at < bytes.length; at += 12 + bytes.readUInt32BE(at)) {
    const isPixels = bytes.toString("latin1", at + 4, at + 8) === "IDAT";
    if (isPixels) parts.push(bytes.subarray(at + 8, at + 8 + bytes.readUInt32BE(at)));
  }
  return { width: bytes.readUInt32BE(16), colour: inflateSync(Buffer.concat(parts)).readUIntBE(1, 3) };
}

/** One page with the mark on it. The second line is not UTF-8, so a file that is handled as text is spoilt. */
function pdf(serial) {
  const page = `BT /F1 12 Tf 10 10 Td (content-${serial}) Tj ET`;
  const font = "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>";
  const objects = [
    "<</Type/Catalog/Pages 2 0 R>>",
    "<</Type/Pages/Kids[3 0 R]/Count 1>>",
    `<</Type/Page/Parent 2 0 R/MediaBox[0 0 100 30]/Resources${font}/Contents 4 0 R>>`,
    `<</Length ${page.length}>>stream\n${page}\nendstream`,
  ];
  let [text, table] = ["%PDF-1.4\n%\xe2\xe3\xcf\xd3\n", "xref\n0 5\n0000000000 65535 f \n"];
  for (const [i, object] of objects.entries()) {
    table += `${String(text.length).padStart(10, "0")} 00000 n \n`;
    text += `${i + 1} 0 obj\n${object}\nendobj\n`;
  }
  return Buffer.from(`${text}${table}trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n${text.length}\n%%EOF\n`, "latin1");
}

export const base64 = (content) => Buffer.from(content).toString("base64");
export const dataUrl = ({ mediaType, data }) => `data:${mediaType};base64,${data}`;
const file = (name, mediaType, content) => ({ name, mediaType, data: base64(content) });

/** By its kind, how to make a question's file. */
export const FILES = {
  text: (serial) => file(`file-${serial}.txt`, TEXT, `content-${serial}`),
  image: (serial) => file(`file-${serial}.png`, PNG, stripe(serial, 4)),
  wideImage: (serial) => file(`file-${serial}.png`, PNG, stripe(serial, MAX_SIDE + 100)),
  pdf: (serial) => file(`file-${serial}.pdf`, PDF, pdf(serial)),
};

/** Whether the model got that file: byte for byte, or made to fit if it is too wide. */
export function isSentAs({ mediaType, data }, got) {
  if (got.mediaType !== mediaType) return false;
  if (mediaType !== PNG || readPng(data).width <= MAX_SIDE) return got.data === data;
  const { width, colour } = readPng(got.data);
  return width <= MAX_SIDE && colour === readPng(data).colour;
}
