//! Splits the body of a list or a watch into its objects as it arrives, so that only one is in memory at a time.

use http_body_util::BodyExt;
use hyper::body::Bytes;
use kube::client::Body;

/// Far more than etcd stores in one object.
const MAX_OBJECT: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] kube::Error),
    #[error("the response is not UTF-8 text")]
    Text,
    #[error("an object in the response is larger than {} MiB", MAX_OBJECT >> 20)]
    TooLarge,
}

/// Finds where each object begins and ends. Checking the JSON is left to whoever decodes it.
pub struct Objects {
    body: Body,
    unread: Bytes,
    is_list: bool,
    /// How many brackets are open, and whether the second of them opens an array.
    depth: usize,
    in_array: bool,
    in_string: bool,
    is_escaped: bool,
    object: Option<Vec<u8>>,
    envelope: Vec<u8>,
}

impl Objects {
    /// The items of a list.
    pub fn of_list(body: Body) -> Objects {
        Objects { is_list: true, ..Objects::of_watch(body) }
    }

    /// The events of a watch.
    pub fn of_watch(body: Body) -> Objects {
        Objects {
            body,
            unread: Bytes::new(),
            is_list: false,
            depth: 0,
            in_array: false,
            in_string: false,
            is_escaped: false,
            object: None,
            envelope: Vec::new(),
        }
    }

    pub async fn next(&mut self) -> Result<Option<String>, Error> {
        loop {
            if let Some(object) = self.scan() {
                return String::from_utf8(object).map(Some).map_err(|_| Error::Text);
            }
            if self.object.as_ref().unwrap_or(&self.envelope).len() > MAX_OBJECT {
                return Err(Error::TooLarge);
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            self.unread = frame?.into_data().unwrap_or_default();
        }
    }

    /// A list without its items. It is well-formed JSON only if the whole list has arrived.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    /// Reads up to the end of the next object, or else all that has arrived.
    fn scan(&mut self) -> Option<Vec<u8>> {
        let (chunk, mut start) = (std::mem::take(&mut self.unread), 0);
        let level = if self.is_list { 2 } else { 0 };
        for (at, &byte) in chunk.iter().enumerate() {
            let is_between = self.depth == level && (self.in_array || !self.is_list);
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' if self.in_string => self.is_escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b',' if is_between => continue,
                b'{' | b'[' => {
                    if is_between {
                        (self.object, start) = (Some(Vec::new()), at);
                    }
                    self.depth += 1;
                    self.in_array = if self.depth == 2 { byte == b'[' } else { self.in_array };
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    if let Some(mut object) = self.object.take_if(|_| self.depth == level) {
                        object.extend_from_slice(&chunk[start..=at]);
                        self.unread = chunk.slice(at + 1..);
                        return Some(object);
                    }
                }
                _ => {}
            }
            if self.is_list && self.object.is_none() {
                self.envelope.push(byte);
            }
        }
        if let Some(object) = &mut self.object {
            object.extend_from_slice(&chunk[start..]);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_gives_the_same_items_wherever_it_is_broken_up() {
        let items = [r#"{"a":"}],\"\\","b":[{},[]]}"#, r#"{"é":{}}"#];
        let list = format!(r#"{{"kind":"[{{","items":[{}],"metadata":{{"x":{{}},"y":1}}}}"#, items.join(","));
        for size in 1..=list.len() {
            let (mut objects, mut found) = (Objects::of_list(Body::empty()), Vec::new());
            for chunk in list.as_bytes().chunks(size) {
                objects.unread = Bytes::copy_from_slice(chunk);
                found.extend(std::iter::from_fn(|| objects.scan()));
            }
            assert_eq!(found, items.map(str::as_bytes));
            assert_eq!(objects.envelope(), br#"{"kind":"[{","items":[],"metadata":{"x":{},"y":1}}"#);
        }
    }
}
