//! Holds the source to the "May use" column of `docs/architecture.md`, and refuses modules that import each other in a
//! circle. A name that is re-exported counts for the file that defines it, and test code does not count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Item, UseTree, Visibility};

/// A path such as `plan::content::create`, without `crate`.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each `use` brings into scope.
    names: BTreeMap<String, Segments>,
    /// The private imports, and every path in the code.
    mentions: Vec<Segments>,
    children: Vec<String>,
}

impl Module {
    fn import(&mut self, prefix: &[String], tree: &UseTree, is_private: bool) {
        let with = |ident: &syn::Ident| [prefix, &[ident.to_string()]].concat();
        let (name, path) = match tree {
            UseTree::Path(it) => return self.import(&with(&it.ident), &it.tree, is_private),
            UseTree::Group(it) => return it.items.iter().for_each(|tree| self.import(prefix, tree, is_private)),
            UseTree::Glob(_) => return self.mentions.push(prefix.to_vec()),
            UseTree::Name(it) if it.ident == "self" => (prefix.last().unwrap().clone(), prefix.to_vec()),
            UseTree::Name(it) => (it.ident.to_string(), with(&it.ident)),
            UseTree::Rename(it) => (it.rename.to_string(), with(&it.ident)),
        };
        self.mentions.extend(is_private.then(|| path.clone()));
        self.names.insert(name, path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let is_for_tests = |it: &syn::Attribute| it.meta.require_list().is_ok_and(|it| it.tokens.to_string() == "test");
        match item {
            Item::Mod(it) if it.attrs.iter().any(is_for_tests) => {}
            Item::Mod(it) if it.content.is_none() => self.children.push(it.ident.to_string()),
            Item::Use(it) => self.import(&[], &it.tree, matches!(it.vis, Visibility::Inherited)),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Segments = path.segments.iter().map(|it| it.ident.to_string()).collect();
        // A lone word in lower case is usually a variable, which may be named like a module.
        if segments.len() > 1 || segments[0].starts_with(char::is_uppercase) {
            self.mentions.push(segments);
        }
        visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(root: &str) -> Crate {
        let (mut all, root) = (Crate::default(), Path::new(env!("CARGO_MANIFEST_DIR")).join(root));
        all.add(Vec::new(), &root, root.parent().unwrap());
        all
    }

    fn add(&mut self, name: Segments, file: &Path, folder: &Path) {
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
        for child in &module.children {
            let folder = folder.join(child);
            let file = [folder.with_extension("rs"), folder.join("mod.rs")].into_iter().find(|it| it.exists()).unwrap();
            self.add([&name[..], std::slice::from_ref(child)].concat(), &file, &folder);
        }
        self.0.insert(name, module);
    }

    /// The module that defines what `path` names in `module`. For another crate's name, that is `module` itself.
    fn resolve(&self, mut module: Segments, path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else { return module };
        let scope = &self.0[&module];
        match first.as_str() {
            "crate" => module.clear(),
            "super" => _ = module.pop(),
            "self" => {}
            _ if scope.children.contains(first) => module.push(first.clone()),
            _ => match scope.names.get(first).filter(|target| target[0] != *first) {
                Some(target) => return self.resolve(module, &[target, rest].concat()),
                None => return module,
            },
        }
        self.resolve(module, rest)
    }

    fn imports(&self) -> BTreeMap<String, BTreeSet<String>> {
        let of = |(name, module): (&Segments, &Module)| {
            let targets = module.mentions.iter().map(|path| self.resolve(name.clone(), path));
            (name.join("/"), targets.filter(|target| target != name).map(|target| target.join("/")).collect())
        };
        self.0.iter().map(of).collect()
    }
}

/// The shortest way from `start` back to it, if there is one.
fn circle(imports: &BTreeMap<String, BTreeSet<String>>, start: &str) -> Option<String> {
    let (mut seen, mut ways) = (BTreeSet::new(), std::collections::VecDeque::from([vec![start]]));
    while let Some(way) = ways.pop_front() {
        for next in &imports[way[way.len() - 1]] {
            if next == start {
                return Some(way.join(" -> "));
            }
            ways.extend(seen.insert(next).then(|| [&way[..], &[next.as_str()]].concat()));
        }
    }
    None
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let circles = |root| {
        let imports = Crate::read(root).imports();
        assert!(imports.values().any(|targets| !targets.is_empty()), "no import was found in {root}");
        imports.keys().filter_map(|module| circle(&imports, module)).collect::<Vec<_>>()
    };
    let found = ["src/lib.rs", "testbed/src/bin/testbed/main.rs"].map(circles).concat();
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn each_folder_uses_only_what_the_architecture_allows() {
    let quoted = |cell: &'static str| cell.split('`').skip(1).step_by(2).collect::<Vec<_>>();
    let rows = include_str!("../docs/architecture.md").lines().filter(|line| line.starts_with("| `src/"));
    let cells = rows.map(|row| row.split('|').collect::<Vec<_>>());
    let table: BTreeMap<_, _> =
        cells.map(|it| (quoted(it[1])[0]["src/".len()..].replace(".rs", ""), quoted(it[3]))).collect();
    let is_in =
        |module: &str, folder: &str| format!("{module}/").starts_with(&format!("{}/", folder.trim_matches('/')));

    let mut refused = Vec::new();
    for (module, targets) in Crate::read("src/lib.rs").imports().into_iter().filter(|(module, _)| !module.is_empty()) {
        let (folder, allowed) = table.iter().rfind(|(folder, _)| is_in(&module, folder)).expect(&module);
        let is_allowed = |target: &String| is_in(target, folder) || allowed.iter().any(|it| is_in(target, it));
        refused.extend(targets.iter().filter(|it| !is_allowed(it)).map(|target| format!("{module} uses {target}")));
    }
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}
