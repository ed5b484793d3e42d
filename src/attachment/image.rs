//! Makes an image upright and small enough for every model's service, once, when it arrives.

use std::{io::Cursor, sync::Arc, time::Duration};

use image::{
    AnimationDecoder, DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult,
    codecs::{gif::GifDecoder, jpeg::JpegEncoder, png::PngEncoder, webp::WebPDecoder},
    metadata::Orientation,
};
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::FileError;
use crate::protocol::{File, FileKind};

/// Bedrock's limits, which are the lowest.
pub const IMAGE_MAX_BYTES: usize = 3_750_000;
const MAX_SIDE: u32 = 8000;
/// Services scale an image down to less than this before a model sees it.
const FITTED_PIXELS: f64 = 3e6;
const JPEG_QUALITY: u8 = 85;
/// The most that is decoded. It takes the photos of a 64-megapixel camera.
const MAX_PIXELS: u64 = 64 << 20;
const DECODED_MAX_BYTES: u64 = 256 << 20;
const MAX_AT_ONCE: usize = 4;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(60);

/// Decodes images on threads of their own, and on no more than half the cores.
pub struct Fitter(Arc<Semaphore>);

impl Default for Fitter {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Arc::new(Semaphore::new((cores / 2).clamp(1, MAX_AT_ONCE))))
    }
}

impl Fitter {
    /// A file of another kind stays as it is.
    pub async fn fit(&self, file: File) -> Result<File, FileError> {
        if file.info.kind() != FileKind::Image {
            return Ok(file);
        }
        let room = timeout(WAIT_FOR_ROOM, self.0.clone().acquire_owned()).await.map_err(|_| FileError::Busy)?;
        let content = file.content.clone();
        let fitting = spawn_blocking(move || {
            let _room = room;
            fitted(&content)
        });
        let Ok(Ok(fitted)) = fitting.await else { return Err(damaged(&file)) };
        Ok(File { fitted: fitted.map(Into::into), ..file })
    }
}

/// `None` unless it is an image of a kind that models take.
pub fn media_type_of(content: &[u8]) -> Option<&'static str> {
    let is_taken =
        |format: &_| matches!(format, ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Gif | ImageFormat::WebP);
    image::guess_format(content).ok().filter(is_taken).map(|format| format.to_mime_type())
}

/// It reads only the header, since a tiny file can claim any size.
pub fn check_size(file: &File) -> Result<(), FileError> {
    let too_large =
        || FileError::unsupported(&file.info.name, "has too many pixels. Send one of at most 64 megapixels.");
    let decoder = header(&file.content).map_err(|error| match error {
        image::ImageError::Limits(_) => too_large(),
        _ => damaged(file),
    })?;
    let (width, height) = decoder.dimensions();
    let fits = u64::from(width) * u64::from(height) <= MAX_PIXELS && decoder.total_bytes() <= DECODED_MAX_BYTES;
    if fits { Ok(()) } else { Err(too_large()) }
}

fn damaged(file: &File) -> FileError {
    FileError::unsupported(&file.info.name, "is a damaged image. Save it again, or take a screenshot of it.")
}

fn header(content: &[u8]) -> ImageResult<impl ImageDecoder> {
    ImageReader::new(Cursor::new(content)).with_guessed_format()?.into_decoder()
}

/// `None` if it can go as it is. It is decoded even then, so that a damaged one is refused now and not by the model.
fn fitted(content: &[u8]) -> ImageResult<Option<Vec<u8>>> {
    let (format, orientation) = (image::guess_format(content)?, header(content)?.orientation()?);
    let is_moving = is_animated(content, format)?;
    let image = image::load_from_memory_with_format(content, format)?;
    let is_small = content.len() <= IMAGE_MAX_BYTES && image.width().max(image.height()) <= MAX_SIDE;
    if is_small && orientation == Orientation::NoTransforms && !is_moving {
        return Ok(None);
    }
    let mut image = scaled(on_white(image), FITTED_PIXELS);
    image.apply_orientation(orientation);
    // A screenshot's text stays sharp only in a PNG.
    let mut is_lossless = matches!(format, ImageFormat::Png | ImageFormat::Gif);
    loop {
        let mut encoded = Vec::new();
        match is_lossless {
            true => image.write_with_encoder(PngEncoder::new(&mut encoded))?,
            false => image.write_with_encoder(JpegEncoder::new_with_quality(&mut encoded, JPEG_QUALITY))?,
        }
        if encoded.len() <= IMAGE_MAX_BYTES {
            return Ok(Some(encoded));
        }
        if !std::mem::take(&mut is_lossless) {
            let pixels = f64::from(image.width()) * f64::from(image.height());
            image = scaled(image, pixels / 2.0);
        }
    }
}

/// Some services refuse an animation, so a model gets its first frame.
fn is_animated(content: &[u8], format: ImageFormat) -> ImageResult<bool> {
    Ok(match format {
        ImageFormat::Gif => {
            let mut decoder = GifDecoder::new(Cursor::new(content))?;
            decoder.set_limits(image::Limits::default())?;
            decoder.into_frames().nth(1).is_some()
        }
        ImageFormat::WebP => WebPDecoder::new(Cursor::new(content))?.has_animation(),
        _ => false,
    })
}

/// Dropping the transparency would leave black text on black.
fn on_white(image: DynamicImage) -> DynamicImage {
    if !image.color().has_alpha() {
        return image;
    }
    let mut pixels = image.into_rgba8();
    for [red, green, blue, alpha] in pixels.as_chunks_mut::<4>().0.iter_mut().filter(|[.., alpha]| *alpha < 255) {
        for channel in [red, green, blue] {
            *channel = 255 - (u16::from(255 - *channel) * u16::from(*alpha) / 255) as u8;
        }
    }
    pixels.into()
}

/// By area, so that a long screenshot stays wide enough to read.
fn scaled(image: DynamicImage, max_pixels: f64) -> DynamicImage {
    let (width, height) = (f64::from(image.width()), f64::from(image.height()));
    let factor = (max_pixels / (width * height)).sqrt().min(f64::from(MAX_SIDE) / width.max(height));
    let side = |length: f64| ((length * factor) as u32).max(1);
    let image = if factor < 1.0 { image.thumbnail_exact(side(width), side(height)) } else { image };
    image.into_rgb8().into()
}

/// A fitted image needs no more fitting.
#[cfg(any(test, fuzzing))]
pub fn fuzz(content: &[u8]) {
    // Larger ones only slow the search down.
    let is_small = header(content).is_ok_and(|header| header.total_bytes() < 1 << 20);
    // The fuzzer aborts at a panic, such as the WebP decoder's on an empty frame, which `Fitter::fit` makes a refusal.
    let is_webp = media_type_of(content) == Some("image/webp");
    if is_small
        && !is_webp
        && let Ok(Some(once)) = fitted(content)
    {
        assert_eq!(fitted(&once).ok(), Some(None));
    }
}
