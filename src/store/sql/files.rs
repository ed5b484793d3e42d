//! Files. Each is one row, written in the same transaction as the events that name it.

use bytes::Bytes;

use super::{
    Sql,
    connection::{
        Arg::{Blob, Int},
        Connection, Lossy, text,
    },
};
use crate::{
    protocol::{File, FileInfo},
    store::{Key, PORTION_ROWS, Result, Write},
};

pub async fn add(connection: &mut Connection<'_>, writes: &[&Write]) -> Result<()> {
    const SQL: &str = "INSERT INTO files (session_key, file_id, name, media_type, fitted, content)
        VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
    for write in writes {
        for File { info, content, fitted } in &write.files {
            let (session, fitted) = (Int(write.lease.session), Blob(fitted.as_deref().unwrap_or_default()));
            let row = [session, text(&info.file_id), text(&info.name), text(&info.media_type), fitted, Blob(content)];
            connection.execute(SQL, &row).await?;
        }
    }
    Ok(())
}

impl Sql {
    pub(super) async fn read_file(&self, session: Key, id: &str) -> Result<Option<File>> {
        let sql = "SELECT name, media_type, fitted, content FROM files WHERE session_key = $1 AND file_id = $2";
        let file = |(Lossy(name), Lossy(media_type), fitted, content): (_, _, Vec<u8>, Vec<u8>)| File {
            info: FileInfo { file_id: id.into(), name, media_type, size: content.len() },
            fitted: (!fitted.is_empty()).then(|| fitted.into()),
            content: content.into(),
        };
        Ok(self.read(sql, &[Int(session), text(id)]).await?.pop().map(file))
    }

    pub(super) async fn read_file_ids(&self, session: Key, after: &str) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT file_id FROM files WHERE session_key = $1 AND file_id > $2 ORDER BY file_id LIMIT {PORTION_ROWS}"
        );
        Ok(self.read(&sql, &[Int(session), text(after)]).await?.into_iter().map(|(Lossy(id),)| id).collect())
    }

    pub(super) async fn read_file_for_model(&self, session: Key, id: &str) -> Result<Option<Bytes>> {
        let sql = "SELECT CASE length(fitted) WHEN 0 THEN content ELSE fitted END FROM files
            WHERE session_key = $1 AND file_id = $2";
        Ok(self.read(sql, &[Int(session), text(id)]).await?.pop().map(|(content,): (Vec<u8>,)| content.into()))
    }
}
