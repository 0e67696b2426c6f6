//! Named arrays and groups.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Array, Label};
use crate::error::{Result, ensure, error};
use crate::limits;
use crate::manifest::renaming;
use crate::meta::Attrs;
use crate::process::Memo;
use crate::source::Source;

/// An array or a group.
#[derive(Clone, Debug)]
pub enum Node {
    /// An array.
    Array(Array),
    /// A group.
    Group(Group),
}

/// Named arrays and groups, with attributes. Cloning is cheap, and threads may share it.
#[derive(Clone)]
pub struct Group(Arc<Inner>);

struct Inner {
    attrs: Attrs,
    label: Label,
    members: Box<dyn Members>,
    opened: Memo<String, Node>,
    /// Levels of groups known to lie below this one. Those in files are counted as they are opened.
    depth: usize,
}

/// Where a group's members come from. Each is opened only when asked for.
pub(crate) trait Members: Send + Sync {
    fn names(&self) -> Result<Vec<String>>;
    fn open(&self, name: &str) -> Result<Option<Node>>;
}

impl Members for IndexMap<String, Node> {
    fn names(&self) -> Result<Vec<String>> {
        Ok(self.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> Result<Option<Node>> {
        Ok(self.get(name).cloned())
    }
}

pub(crate) fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains('/')
}

impl Group {
    /// A group of the given members.
    ///
    /// # Errors
    /// `Argument` for a name that is empty, repeated, `.` or `..`, or has a slash. `Limit` if groups nest too deep.
    pub fn new(members: impl IntoIterator<Item = (String, Node)>, attrs: Attrs) -> Result<Self> {
        let members: Vec<_> = members.into_iter().collect();
        let label = Label { name: "".into(), ..Label::joined(members.iter().map(|(_, node)| node.label())) };
        Self::labelled(members, attrs, label)
    }

    pub(crate) fn labelled(members: Vec<(String, Node)>, attrs: Attrs, label: Label) -> Result<Self> {
        let below = members.iter().filter_map(|(_, node)| Some(node.as_group()?.0.depth + 1));
        let (mut named, depth) = (IndexMap::new(), below.max().unwrap_or(0));
        limits::check_nesting(depth)?;
        for (name, node) in members {
            ensure!(
                is_name(&name) && !named.contains_key(&name),
                Argument,
                "{name:?} cannot name a member, or names two"
            );
            named.insert(name, node);
        }
        Ok(Self(Inner { attrs, label, members: Box::new(named), opened: Memo::default(), depth }.into()))
    }

    pub(crate) fn lazy(members: impl Members + 'static, attrs: Attrs, label: Label) -> Self {
        Self(Inner { attrs, label, members: Box::new(members), opened: Memo::default(), depth: 0 }.into())
    }

    /// The attributes.
    pub fn attrs(&self) -> &Attrs {
        &self.0.attrs
    }

    pub(crate) fn label(&self) -> &Label {
        &self.0.label
    }

    /// The names of the members.
    ///
    /// # Errors
    /// `Source` if a Zarr folder cannot be listed.
    pub fn names(&self) -> Result<Vec<String>> {
        self.0.members.names()
    }

    pub(crate) fn member(&self, name: &str) -> Result<Option<Node>> {
        let Inner { members, opened, .. } = &*self.0;
        match opened.get(name) {
            None if is_name(name) => {
                members.open(name)?.map(|node| opened.get_or_load(name.into(), || Ok(node))).transpose()
            }
            known => Ok(known),
        }
    }

    /// Every member with its name.
    ///
    /// # Errors
    /// The first failure to list or open one.
    pub fn members(&self) -> Result<Vec<(String, Node)>> {
        self.names()?.into_iter().map(|name| self.get(&name).map(|node| (name, node))).collect()
    }

    /// Dimension coordinates and their bounds. Other tools hold these as values, so a joined one may be inlined.
    pub(crate) fn coordinate_names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (name, node) in self.members()? {
            if let Some(array) = node.as_array().filter(|array| array.meta().dims == [Some(name.clone())]) {
                names.extend(array.meta().bounds().map(String::from).into_iter().chain([name]));
            }
        }
        Ok(names)
    }

    /// The array or group at `path`, such as `"surface/temp"`.
    ///
    /// # Errors
    /// `Key` if there is none, or `Format` if its metadata cannot be understood.
    pub fn get(&self, path: &str) -> Result<Node> {
        let mut node = Node::Group(self.clone());
        for name in path.split('/').filter(|name| !name.is_empty()) {
            let member = if let Node::Group(group) = &node { group.member(name)? } else { None };
            node = member.ok_or_else(|| error!(Key, "there is no array or group {path:?}{}", node.hint()))?;
        }
        Ok(node)
    }

    /// The array at `path`.
    ///
    /// # Errors
    /// As for [`Group::get`], and `Argument` if it is a group.
    pub fn array(&self, path: &str) -> Result<Array> {
        self.get(path)?.into_array()
    }
}

impl Node {
    /// The array that this is.
    ///
    /// # Errors
    /// `Argument` if it is a group.
    pub fn into_array(self) -> Result<Array> {
        self.array().cloned()
    }

    /// The group that this is.
    ///
    /// # Errors
    /// `Argument` if it is an array.
    pub fn into_group(self) -> Result<Group> {
        self.group().cloned()
    }

    /// The attributes.
    pub fn attrs(&self) -> &Attrs {
        match self {
            Node::Array(array) => &array.meta().attrs,
            Node::Group(group) => group.attrs(),
        }
    }

    /// The array, if this is one.
    pub fn as_array(&self) -> Option<&Array> {
        if let Node::Array(array) = self { Some(array) } else { None }
    }

    /// The group, if this is one.
    pub fn as_group(&self) -> Option<&Group> {
        if let Node::Group(group) = self { Some(group) } else { None }
    }

    pub(crate) fn array(&self) -> Result<&Array> {
        match self {
            Node::Array(array) => Ok(array),
            Node::Group(group) => {
                Err(error!(Argument, "\"/{}\" is a group, not an array{}", group.label().name, self.hint()))
            }
        }
    }

    pub(crate) fn group(&self) -> Result<&Group> {
        match self {
            Node::Group(group) => Ok(group),
            Node::Array(array) => Err(error!(Argument, "\"/{}\" is an array, not a group", array.name())),
        }
    }

    /// The first few members, for a message.
    fn hint(&self) -> String {
        let Some(names) = self.as_group().and_then(|group| group.names().ok()) else { return String::new() };
        let more = if names.len() > 12 { " and more" } else { "" };
        format!("; the members are {:?}{more}", &names[..names.len().min(12)])
    }

    pub(crate) fn label(&self) -> &Label {
        match self {
            Node::Array(array) => array.label(),
            Node::Group(group) => group.label(),
        }
    }

    /// Every array at or below this node, with its path from here.
    ///
    /// # Errors
    /// The first failure to list or open a member.
    pub fn arrays(&self) -> Result<Vec<(String, Array)>> {
        let mut arrays = Vec::new();
        self.walk("", &mut |path, node| {
            arrays.extend(node.as_array().map(|array| (path.into(), array.clone())));
            Ok(())
        })?;
        Ok(arrays)
    }

    /// Visits this node and then everything below it, each with its path.
    pub(crate) fn walk(&self, path: &str, visit: &mut dyn FnMut(&str, &Node) -> Result<()>) -> Result<()> {
        visit(path, self)?;
        let Node::Group(group) = self else { return Ok(()) };
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        group.members()?.iter().try_for_each(|(name, node)| node.walk(&format!("{prefix}{name}"), visit))
    }

    pub(crate) fn map_sources(
        &self,
        map: &mut dyn FnMut(&Arc<Source>) -> Result<Arc<Source>>,
    ) -> Result<Self> {
        let group = match self {
            Node::Array(array) => return array.map_sources(map).map(Node::Array),
            Node::Group(group) => group,
        };
        let members = group.members()?.into_iter().map(|(name, node)| Ok((name, node.map_sources(map)?)));
        let label = Label::joined([group.label()].into_iter());
        Group::labelled(members.collect::<Result<_>>()?, group.attrs().clone(), label).map(Node::Group)
    }

    /// The same arrays, with each location replaced by what `rename` gives for it.
    /// Each keeps its stamp and the permission that it was opened with.
    ///
    /// # Errors
    /// A failure to load part of a stored index.
    pub fn rename(&self, rename: impl FnMut(&str) -> String) -> Result<Self> {
        self.map_sources(&mut renaming(rename))
    }
}

impl From<Array> for Node {
    fn from(array: Array) -> Self {
        Node::Array(array)
    }
}

impl From<Group> for Node {
    fn from(group: Group) -> Self {
        Node::Group(group)
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Group({:?})", self.label().name)
    }
}
