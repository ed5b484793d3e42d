//! An MCP server that runs as our child process, and ends with us.

use std::{io, process::Stdio, sync::Arc, time::Duration};

use rmcp::{RoleClient, transport::async_rw::AsyncRwTransport};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
};

use super::incoming::{self, MESSAGE_MAX_BYTES};
use crate::{
    config::{Secrets, child_environment},
    protocol::{clip, without_marks},
};

/// A child may never end its line, so a longer one is read in pieces.
const LINE_MAX_BYTES: u64 = 64 << 10;
const LOGGED_MAX_BYTES: usize = 2000;
const EXIT_POLL: Duration = Duration::from_millis(20);
const PIPE_BYTES: usize = 64 << 10;

type Pipes = AsyncRwTransport<RoleClient, DuplexStream, DuplexStream>;

pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
}

/// Kills the child and whatever it has started, as `npx` starts the real server, when it is dropped.
pub struct Process {
    child: Child,
    group: Option<i32>,
}

impl Program {
    pub fn start(&self, server: &str, secrets: &Arc<Secrets>) -> Result<(Pipes, Process), String> {
        let mut command = Command::new(&self.command);
        command.args(&self.args).env_clear().envs(child_environment()).envs(self.env.clone());
        command.current_dir(self.cwd.as_deref().unwrap_or("."));
        // After a kill -9, not every server takes the end of its input for the sign to stop.
        #[cfg(target_os = "linux")]
        // SAFETY: `prctl` is a bare system call, which is allowed between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| format!("{:?} cannot be started: {error}", self.command))?;
        let ((from_child, mended), (to_child, written)) = (duplex(PIPE_BYTES), duplex(PIPE_BYTES));
        child.stdin.take().map(|stdin| tokio::spawn(pass_input(written, stdin)));
        child.stdout.take().map(|stdout| tokio::spawn(pass_output(stdout, mended)));
        child.stderr.take().map(|stderr| tokio::spawn(log_lines(stderr, server.into(), secrets.clone())));
        let group = child.id().and_then(|id| id.try_into().ok());
        Ok((
            AsyncRwTransport::new(from_child, to_child).with_max_line_length(MESSAGE_MAX_BYTES),
            Process { child, group },
        ))
    }
}

impl Process {
    /// A launcher may exit before the server that it started.
    pub async fn ended(&mut self) {
        self.child.wait().await.ok();
        while self.signal(0) {
            tokio::time::sleep(EXIT_POLL).await;
        }
    }

    /// Says whether any of the group is left.
    fn signal(&self, signal: i32) -> bool {
        // SAFETY: a system call that takes no pointers.
        self.group.is_some_and(|group| unsafe { libc::killpg(group, signal) } == 0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
    }
}

async fn pass_input(written: DuplexStream, mut stdin: ChildStdin) -> io::Result<()> {
    let mut lines = BufReader::new(written).lines();
    while let Some(line) = lines.next_line().await? {
        stdin.write_all(without_marks((line + "\n").into()).as_bytes()).await?;
    }
    Ok(())
}

/// A line that is too long passes as it is, in pieces. `rmcp` finds its id, and fails that call alone.
async fn pass_output(stdout: ChildStdout, mut mended: DuplexStream) -> io::Result<()> {
    let (mut stdout, mut starts_line) = (BufReader::new(stdout), true);
    loop {
        let mut piece = Vec::new();
        if (&mut stdout).take(MESSAGE_MAX_BYTES as u64).read_until(b'\n', &mut piece).await? == 0 {
            return Ok(());
        }
        let ends_line = piece.ends_with(b"\n");
        if starts_line && ends_line {
            piece = (incoming::mend(&piece).unwrap_or_default() + "\n").into();
        }
        mended.write_all(&piece).await?;
        starts_line = ends_line;
    }
}

async fn log_lines(stderr: ChildStderr, server: String, secrets: Arc<Secrets>) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = (&mut stderr).take(LINE_MAX_BYTES).read_until(b'\n', &mut line).await {
        let text = secrets.redact(String::from_utf8_lossy(&line).into_owned());
        tracing::info!(server, line = clip(text.trim_end(), LOGGED_MAX_BYTES), "An MCP server wrote");
        line.clear();
    }
}
