import { convertFileListToFileUIParts, type FileUIPart } from "ai";
import { type Dispatch, type SetStateAction, useState } from "react";
import { Button } from "./Button";

interface Picked {
  files: FileUIPart[];
  setFiles: Dispatch<SetStateAction<FileUIPart[]>>;
}

/** Its URL holds the bytes until the page is loaded again. After that it is the server's, with a token in it. */
export function Attachment({ file: { url, mediaType, filename = "file" } }: { file: FileUIPart }) {
  return (
    <a className="file" href={url} download={filename}>
      {mediaType.startsWith("image/") ? <img src={url} alt={filename} /> : filename}
    </a>
  );
}

/** The files for the next message. It takes any kind: the server says which it cannot use, and what to send instead. */
export function FilePicker({ files, setFiles }: Picked) {
  const [isUnread, setUnread] = useState(false);

  async function add(input: HTMLInputElement) {
    const added = await convertFileListToFileUIParts(input.files ?? undefined).catch(() => undefined);
    // So that the same file can be picked again.
    input.value = "";
    setUnread(!added);
    if (added) setFiles((picked) => [...picked, ...added]);
  }

  return (
    <section aria-label="Files to send">
      <label>
        Attach <input type="file" multiple onChange={({ target }) => void add(target)} />
      </label>
      {isUnread && <p role="alert">A file could not be read, so none was added.</p>}
      {files.map((file, index) => (
        <div key={index}>
          <Attachment file={file} />
          <Button onPress={() => setFiles((picked) => picked.filter((other) => other !== file))}>Remove</Button>
        </div>
      ))}
    </section>
  );
}
